"""What can go wrong around a step, in terms that need neither Ray nor torch."""


class OutOfDeviceMemory(MemoryError):
    """Stands for torch's error."""


class Died(Exception):
    """A step's process has gone, and said nothing."""

    def __init__(self, node: str, is_suspect: bool) -> None:
        self.node = node
        self.is_suspect = is_suspect
        """Whether the step may be the cause, which it is not of a death while the actor lay idle."""


class KeepsDying(Exception):
    pass
