"""The one exception that the command line reports without a traceback."""


class UserError(ValueError):
    """A fault that the user can mend. The message names the cause and the remedy."""
