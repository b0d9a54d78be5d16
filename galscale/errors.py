"""The exception that galscale raises when it refuses a request."""


class GalscaleError(Exception):
    """A refusal. Its message names the thing, what was found, what was expected and the remedy."""
