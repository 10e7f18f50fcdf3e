"""Every constant of the policy, with its unit and its reason.

A share is a fraction of 1. A "window" is the SLA window, and a "load window" is the shorter time
over which rates are measured. To try another value in the simulator, pass it a changed `Tuning`.
"""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True, slots=True)
class Tuning:
    # Measuring
    scrapes_per_window: int = 4
    """A rate needs two scrapes. Four leave room for one that fails and one that is late."""
    least_load_window_seconds: float = 10
    """Over less time, a rate is mostly noise."""
    false_alarm_chance: float = 5e-4
    """A breach is acted on if a pool that is exactly at its target would show one this rarely."""
    default_allowed_share: float = 0.05
    """The share of requests that may fail, unless an enforced objective allows fewer."""
    better_error_ratio: float = 0.5
    """Another pool does better if it fails at most this fraction as often."""
    better_by_luck_chance: float = 0.01
    """The other pool must have served so many requests that luck would explain it this rarely."""

    # Demand
    burst_factor: float = 1.5
    """A burst is a latest rate of this many times the mean."""
    burst_stddevs: float = 4
    """It must also be this far beyond what chance gives in one scrape interval."""
    least_counted_share: float = 0.1
    """With less of the traffic in this cluster, its arrivals say little about the whole."""
    recent_overflow_load_windows: tuple[float, ...] = (0.01, 0.75)
    """The latest rate uses the least overflow of these spans, so new weights look like no burst."""
    callers_settle_load_windows: float = 1.5
    """After weights change, arrivals follow them for this long before callers are inferred."""
    callers_stddevs: float = 1.5
    """A pool's traffic must differ from its weight by this much to count as its own callers."""

    # Diagnosis
    real_queue_requests: int = 4
    """A shorter queue is never taken for a breach."""
    passing_queue_targets: float = 3
    """A pool at its limit makes one request in thousands wait this many times its target."""
    real_wait_seconds: float = 0.1
    """Any request waits for the engine's next step. A longer mean wait is a wait for a slot."""
    full_refusing_share: float = 0.05
    """A pool that refuses this share of a steady load is full."""
    full_demoted_share: float = 0.015
    """A pool that demotes this share is full too. Served in order, over 5% would be late."""
    steady_load_share: float = 0.5
    """Load is steady while its latest rate is within this share of its mean."""
    near_capacity_share: float = 0.8
    """A queue is from load above this share of capacity. A full pool that does less is slow."""
    nearly_full_share: float = 0.9
    """With fewer of its slots in use, a standing queue is on only some of a pool's pods."""
    overload_stddevs: float = 2
    """With no queue, load explains a breach only if it is this far beyond capacity."""
    busy_batch_requests: int = 8
    """A replica that runs fewer requests at once, and queues none, is not slow because of them."""
    overload_load_windows: float = 0.5
    """An overload's late requests stay in the verdict for one window and this much more."""

    # Comparing a pod with its siblings
    bad_pod_chance: float = 1e-4
    """A pod is named if chance would give it so many of the pool's misses this rarely."""
    still_bad_chance: float = 0.05
    """The same for a pod that has been named. A queue sends such a pod very few requests."""
    bad_pod_multiple: float = 3
    """A bad pod also misses at least this many times as often as its siblings."""
    bad_pod_allowances: float = 2
    """It also misses at least this many times as often as the objective allows."""
    heavier_ratio: float = 1.5
    """Requests of this many times the siblings' length explain a pod's misses."""
    busier_ratio: float = 1.25
    """A batch of this many times the siblings' size explains them too, if the pod keeps up."""
    same_work_ratio: float = 1.1
    """A pod that does more than this multiple of any sibling's work may rightly be slower."""
    same_speed_ratio: float = 1.25
    """A pod whose tokens take up to this many times as long as its siblings' is no slower."""
    lagging_token_ratio: float = 2
    """A pod whose tokens take this many times as long, for the same work, does not keep up."""
    slow_token_ratio: float = 3
    """At this multiple it is slow even if it misses nothing. The queue stops using it then too."""
    least_timed_requests: int = 5
    """A pod's speed is judged only from this many requests."""
    explaining_share: float = 0.5
    """Time in the engine explains misses if it is this share of the least that they took."""
    unreported_time_ratio: float = 4
    """Requests in flight can hide up to this multiple of the extra time that an engine reports."""
    unconfirmed_windows: float = 6
    """A named pod that has too few requests to be judged again is let off after this long."""

    # Replacing pods
    most_replacements: int = 3
    replacement_period_seconds: float = 3600
    """A pool makes at most `most_replacements` in this time."""
    bad_node_seconds: float = 24 * 3600
    """For this long after an eviction, a newer bad pod on the same node is not evicted."""

    # Revisions
    blame_windows: float = 3
    """A breach that begins this soon after a rollout is put down to its revision."""
    blame_demand_ratio: float = 1.25
    """It is not if the pool is overloaded, and its traffic has grown to this multiple."""
    trial_windows: int = 2
    """A trial takes at least this many windows, unless most of the trial pod's requests miss."""
    worse_ratio: float = 1.5
    """A revision may miss this many times as often as the last good one, or as the SLA allows."""
    worse_chance: float = 0.01
    """It is rolled back only if a revision at that limit would do so badly this rarely."""
    worse_by_luck_chance: float = 1e-6
    """The same for the gap to the other pods. It is small as one long prompt delays several."""
    promotion_ratio: float = 2
    promotion_chance: float = 0.005
    """It is promoted once one at `promotion_ratio` of the limit would do so well this rarely."""
    trial_restarts: int = 2
    """A first start can fail because the GPU's last pod has not freed its memory yet."""
    trial_patience_load_windows: float = 4
    """How long a trial pod may fail to be created, to pull its image, or to show metrics."""

    # Learning capacity
    prompt_token_cost: float = 0.04
    """In output tokens. A prompt is read in one pass, and an answer takes a pass for each token."""
    request_size_requests: float = 100
    """The size of a request is a mean over about this many, as a few long answers say little."""
    request_size_load_windows: float = 2
    """It is also a mean over at least this many load windows."""
    impatient_share: float = 0.1
    """If more clients than this leave a queue, answers look shorter than they are."""
    stretch: float = 1.5
    """Until it meets a limit, a replica is trusted with this multiple of what it has served."""
    idle_stretch: float = 8
    """The largest such multiple, for a replica that is often idle."""
    breach_backoff: float = 0.9
    """A breach under load, with no queue to model, multiplies capacity by this."""
    new_queue_ratio: float = 1.5
    """A queue of this many times its mean length has only just begun."""
    slower_for_good_seconds: float = 3600
    """How long a slow replica takes to be accepted as that slow."""
    capacity_rise_windows: float = 20
    """How long capacity takes to follow a higher rate that is served within the SLA."""
    least_fullness: float = 0.6
    """A replica with fewer of its slots in use says too little about its speed with all of them."""
    doubted_drop: float = 0.85
    """A limit that is under this share of the one before may come from a fault, and is doubted."""
    doubted_retest_windows: float = 5
    """A doubted limit is retested after this long. A first one so soon after a fault is doubted."""
    retest_seconds: float = 7 * 24 * 3600
    """Any other limit is tested again after this long. A test can cost a short breach."""
    retest_room: float = 1.7
    """A limit is tested at once if replicas seem to have room for this multiple of it."""
    retest_stretch: float = 2
    """A test tries up to this multiple of what is served. Less could not release one of a few."""
    retest_windows: float = 2.5
    """During a test, capacity rises towards what seems possible over about this long."""
    fuller_batch_speed: float = 0.87
    """A test takes each request to run at this share of its speed once the batch is fuller."""
    plain_utilisation: float = 0.8
    """How full a replica may run if no first-token objective says how long a request may wait."""
    refusable_share: float = 0.5
    """The part of an objective's allowance for refusals. Late requests need the rest."""
    utilisation_percents: range = range(95, 10, -1)
    """The utilisations that the queueing model tries, the highest first."""

    # Cold starts
    unmeasured_cold_start_seconds: float = 600
    cold_starts_remembered: int = 5
    lead_margin: float = 1.25
    """A scheduled window's replicas are ordered this many of the longest cold starts ahead."""
    lead_load_windows: float = 0.5
    """Added to that, for the operator to notice."""
    overdue_lead_times: float = 2
    """A pod that has been loading for this long is stuck, and other pools cover for it."""

    # Breakers
    largest_probe_share: float = 0.05
    """An open breaker lets a probe through: enough traffic to measure the pool."""
    least_probe_share: float = 0.01
    probe_allowance_share: float = 0.5
    """A probe is at most this part of what the SLA lets miss, so it cannot break the SLA."""
    idle_windows: float = 3
    """With no requests to measure, traffic starts to return after this many windows."""
    rise_factor: float = 2.5
    """Each step multiplies the limit by this, or adds `least_rise_share` if that is more."""
    least_rise_share: float = 0.13
    last_step_share: float = 0.85
    """A limit above this is lifted, since one more step would tell nothing new."""
    probation_windows: float = 10
    """A breach this soon after a limit was lifted is a relapse."""
    most_relapses: int = 4
    """Each relapse doubles the wait before a step, up to this many times."""

    # Weights
    target_utilisation: float = 0.9
    """A pool is filled to this share of its capacity before the next pool is used."""
    draining_utilisation: float = 0.8
    """Every request is late until a queue has gone, so an overloaded pool is left more slack."""
    deadband_percent: int = 5
    """A smaller change of weights is noise."""
    small_change_percent: int = 10
    """From this size, a change that is not urgent is made after `small_change_load_windows`."""
    small_change_load_windows: float = 4
    large_change_percent: int = 20
    """From this size, it is made after one load window."""
    stalled_probe_percent: int = 1
    """An engine that holds no request can show that it works again only if it is sent one."""
    comparison_percent: int = 10
    """Each other pool gets this much while it is not known whether failures are one pool's own."""
    peer_offer_load_windows: float = 1.5
    """A peer's offer allows for what it was last sent only after this long."""
    peer_recall_load_windows: float = 0.75
    """A peer that asks for traffic to be taken back is believed sooner."""

    # Replicas
    release_band_replicas: float = 0.3
    """A replica is released only when the rest have this much room to spare."""
    silent_forecast_rps: float = 0.002
    """A lower forecast is of no traffic at all, so a pool may scale to zero."""
    replicas_per_request_in_flight: float = 2
    """For an engine that counts no requests, the most replicas that are kept."""
    backlog_most_multiple: float = 1.5
    """A queue passes, so it orders at most this multiple of the replicas that demand needs."""
    index_outage_seconds: float = 300
    """A region keeps its GPUs this long without its index, since they may be hard to get back."""
    stand_in_seconds: float = 900
    """Replicas that stood in for a variant's lost ones stay this long after those are back."""
    most_losses: int = 3
    """Each further loss doubles that time, until there have been this many."""
    loss_memory_seconds: float = 2 * 3600
    unequal_capacity_ratio: float = 1.25
    """Variants that share a Service are warned of if their capacities differ by this much."""
    fallback_lead_share: float = 0.75
    """While primary replicas load, fallback ones are ordered only if this much quicker to start."""

    # Sharing a budget of GPUs
    new_share_replicas: float = 1
    kept_share_replicas: float = 0
    """In a shortage, a model's share is judged as if it had this many more replicas."""
    lower_priority_weight: float = 0.2
    """For spare GPUs, a late request counts for this share of one at the priority above."""
    kept_replica_advantage: float = 1.5
    """Headroom or a spare GPU moves only to where it saves this many times the late requests."""

    # These are limits of arithmetic and of the calendar, and are not for tuning.
    EPSILON: ClassVar[float] = 1e-9
    """A smaller difference comes from floating point."""
    ROUNDING_EPSILON: ClassVar[float] = 1e-6
    FINEST_SHARE: ClassVar[float] = 1e-12
    """A finer share would round to none or all of the requests."""
    HIGHEST_ERROR_SHARE: ClassVar[float] = 0.99
    """At 100%, the binomial tail has no logarithm."""
    LARGEST_RATE: ClassVar[float] = 1e9
    """The CRD takes any rate above zero, and dividing by the most extreme would overflow."""
    MOST_TRIALS: ClassVar[int] = 10**8
    """More would take long to sum, and a pod's counter can claim any number."""
    MOST_SLOTS: ClassVar[int] = 2048
    """The queueing formulas take a step for each slot, and a pod's gauge can claim any number."""
    UNLIMITED_REPLICAS: ClassVar[int] = 1000
    DEFAULT_SCRAPE_SECONDS: ClassVar[float] = 15
    DEFAULT_LOAD_WINDOW_SECONDS: ClassVar[float] = 60
    DEFAULT_WINDOW_SECONDS: ClassVar[float] = 120
    DAYS_IN_WEEK: ClassVar[int] = 7

    def load_window_seconds(self, scrape_seconds: float) -> float:
        return max(self.least_load_window_seconds, self.scrapes_per_window * scrape_seconds)


DEFAULT_TUNING = Tuning()
