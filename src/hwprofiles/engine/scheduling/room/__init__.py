"""A profile's `status.room`, from which people who may not list nodes get their predictions."""
