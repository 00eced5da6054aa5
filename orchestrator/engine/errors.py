"""What can go wrong around a step, in terms that need neither Ray nor torch."""


class OutOfDeviceMemory(MemoryError):
    """Stands for torch's error."""


class Died(Exception):
    """A step's process has gone, and said nothing."""

    def __init__(self, nodes: set[str], is_suspect: bool) -> None:
        self.nodes = nodes
        """Where the step's processes were."""
        self.is_suspect = is_suspect
        """Whether the step may be the cause, which it is not of a death while the actor lay idle."""


class Displaced(Exception):
    """Ray Train has lost its room, to another job or to a node's pre-emption."""


class KeepsDying(Exception):
    pass
