"""The package's exception."""


class MadakeError(Exception):
    """Madake has refused a command, or could not start. The message is Madake's own."""
