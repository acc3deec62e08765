"""Errors whose message is written for the person who ran the program."""


class InputError(ValueError):
    """A file, array or setting is not what was expected."""


class DeviceError(RuntimeError):
    """The device that was asked for cannot be used."""
