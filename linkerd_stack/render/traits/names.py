"""The annotations that Linkerd reads, and where it reads each."""

from linkerd_stack.settings.trait_definitions import Place

POD: Place = "pod template"
SERVICE: Place = "Service"
MACHINE: Place = "ExternalWorkload"

LABEL = "label:"
"""In a patch, a key that begins so is a label. No annotation's key has a colon."""
CONFIG = "config.linkerd.io/"
RETRY, TIMEOUT, FAILURE_ACCRUAL = "retry.linkerd.io/", "timeout.linkerd.io/", "balancer.linkerd.io/failure-accrual"
INJECT = "linkerd.io/inject"
PROXY = "linkerd-proxy"
"""The name of the proxy's container."""
PROXY_VERSION = "linkerd.io/proxy-version"
"""The injector puts this on every pod that it gives a proxy."""
INBOUND_POLICY = f"{CONFIG}default-inbound-policy"
OPAQUE_PORTS = f"{CONFIG}opaque-ports"
SKIP_INBOUND = f"{CONFIG}skip-inbound-ports"
SKIP_OUTBOUND = f"{CONFIG}skip-outbound-ports"
REQUIRE_IDENTITY = f"{CONFIG}proxy-require-identity-inbound-ports"
GRACE_PERIOD = f"{CONFIG}shutdown-grace-period"
WAIT_BEFORE_EXIT = "config.alpha.linkerd.io/proxy-wait-before-exit-seconds"
NATIVE_SIDECAR = tuple(f"config{stage}.linkerd.io/proxy-enable-native-sidecar" for stage in ("", ".beta", ".alpha"))


def _under(prefix: str, names: str) -> list[str]:
    return [prefix + name for name in names.split()]


READ_AT: dict[Place, frozenset[str]] = {
    POD: frozenset(
        [
            *(INJECT, INBOUND_POLICY, OPAQUE_PORTS, SKIP_INBOUND, SKIP_OUTBOUND, REQUIRE_IDENTITY, GRACE_PERIOD),
            *(WAIT_BEFORE_EXIT, *NATIVE_SIDECAR),
            *_under(
                CONFIG,
                """access-log admin-port close-wait-timeout control-port debug-image debug-image-pull-policy
                debug-image-version enable-debug-sidecar enable-external-profiles enable-gateway image-pull-policy
                inbound-port init-image init-image-version outbound-port pod-inbound-ports skip-subnets
                trace-collector""",
            ),
            *_under(
                f"{CONFIG}proxy-",
                """additional-env admin-shutdown await cpu-limit cpu-ratio-limit cpu-request
                disable-inbound-protocol-detect-timeout disable-outbound-protocol-detect-timeout
                ephemeral-storage-limit ephemeral-storage-request gid image inbound-connect-timeout
                inbound-discovery-cache-unused-timeout log-format log-http-headers log-level memory-limit
                memory-request metrics-hostname-labels outbound-connect-timeout
                outbound-discovery-cache-unused-timeout uid version""",
            ),
        ]
    ),
    SERVICE: frozenset(
        [
            OPAQUE_PORTS,
            *_under("retry.linkerd.io/", "grpc http limit timeout"),
            *_under("timeout.linkerd.io/", "idle request response"),
            "balancer.linkerd.io/failure-accrual",
            *_under(
                "balancer.linkerd.io/failure-accrual-consecutive-", "jitter-ratio max-failures max-penalty min-penalty"
            ),
            *_under("balancer.alpha.linkerd.io/", "load-biaser-max-retry-after load-biaser-penalty penalize-failures"),
            *_under(
                "balancer.alpha.linkerd.io/failure-accrual-",
                "honor-retry-after success-rate-min-requests success-rate-threshold success-rate-window",
            ),
        ]
    ),
    MACHINE: frozenset([OPAQUE_PORTS, INBOUND_POLICY, REQUIRE_IDENTITY]),
}

INHERITED = READ_AT[POD] - {
    NATIVE_SIDECAR[1],
    *_under(
        CONFIG,
        """close-wait-timeout debug-image debug-image-pull-policy debug-image-version enable-gateway init-image
        init-image-version proxy-cpu-ratio-limit trace-collector""",
    ),
}
"""Those that the injector copies from a namespace to each new pod."""
