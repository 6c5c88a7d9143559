"""Ctrl-C and SIGTERM stop a command, even if they land where a library catches everything."""

import signal

_received: list[int] = []


def heed() -> None:
    """Install handlers that record SIGINT and SIGTERM, and raise KeyboardInterrupt."""
    _received.clear()
    signal.signal(signal.SIGTERM, _interrupt)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # as it is for a shell's background job
        signal.signal(signal.SIGINT, _interrupt)


def repeat() -> None:
    """Raise KeyboardInterrupt again if a library has swallowed the first one."""
    if _received:
        raise KeyboardInterrupt


def _interrupt(number: int, _: object) -> None:
    _received.append(number)
    raise KeyboardInterrupt
