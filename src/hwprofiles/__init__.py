"""Hardware profiles for any Kubernetes cluster.

No Python name in this package is public: the interfaces are the Kubernetes API and the `hwp` command.
"""

__version__ = "0.3.0"
