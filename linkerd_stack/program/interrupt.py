"""Ctrl-C during a run. Pulumi passes it on to the program, where Python would print a traceback."""

import os
import signal

from linkerd_stack.program.sdk import EXIT_AFTER_OWN_MESSAGE, is_run_by_the_cli


def stop_quietly_on_interrupt() -> None:
    """Leaves alone a program that has its own handler, or that runs inside another one."""
    if is_run_by_the_cli() and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _stop)


def _stop(*_: object) -> None:
    # Pulumi sends the same signal when one of its own steps has failed.
    os.write(2, b"Interrupted. Run the command again to go on from here. If an error is shown, fix that first.\n")
    # Not sys.exit, which would wait for the threads that wait for Pulumi. The program has nothing to save.
    os._exit(EXIT_AFTER_OWN_MESSAGE)
