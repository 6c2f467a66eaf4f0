"""Why a quota holds a pod, or has no effect."""

from hwprofiles.model.finding import DocumentedCode


class QuotaCode(DocumentedCode):
    FULL = "profile-quota-full", "The project holds too much of the profile's hardware for this to fit as well."
    BEHIND = "profile-quota-order", "There is room, but it is kept for work that is further ahead in line."
    PERSON = "person-limit", "Its creator holds too much of the profile's hardware for this to fit as well."
    TOO_SMALL = "profile-quota-too-small", "It asks for more than the project's quota, or one person's, ever allows."
    BUDGET_LOW = "budget-nearly-spent", "The project has used 80% or more of the GPU-hours of its budget."
    BUDGET = "budget-spent", "The project has used the GPU-hours of its budget."
    LEFT_AUDIENCE = "left-audience", "The project is no longer in the audience of the pod's profile."
    CLAIM = (
        "claim-not-counted",
        "One of the pod's ResourceClaims does not exist yet, or is not the one that was counted.",
    )
    NEXT = "next-to-start", "It fits, and waits only for the controller to remove its gate."
    NOT_GATED = "cannot-wait", "A quota must count the pod, but it has a nodeName or lost its gate, so it cannot wait."
    IN_QUEUE = "waits-in-queue", "It waits in a lent profile's queue, for its quota or for idle GPUs."
    BORROWED = "runs-on-borrowed", "It goes beyond the project's guarantee, so it may have to give way."
    GAVE_WAY = "gave-way", "It ran on borrowed GPUs, which their owner has taken back."
    TAKES_BACK = "takes-back", "It is within the project's guarantee, so Kueue takes GPUs back from borrowers for it."
    SCATTERED = (
        "borrowers-scattered",
        "It is within the guarantee, but the work that Kueue would evict frees no node for it.",
    )
    OVERSOLD = "guarantees-exceed-hardware", "The guarantees for a lent profile add up to more than there is."
    PROFILE_MISSING = "quota-profile-missing", "A ProfileQuota names no profile that its project can use."
    NOT_COUNTABLE = "quota-not-countable", "A ProfileQuota names no single accelerator on nodes that we could count."
    BYPASSED = "quota-bypassed", "Work in a lent profile's queue could get this quota's hardware, and not wait for it."
    NOT_LENT = "borrow-without-queue", "A ProfileQuota allows borrowing, but its profile has no queue of ours."
