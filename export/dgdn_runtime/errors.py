"""Errors whose message is written for the person who ran the program."""


class InputError(ValueError):
    """A file, array or setting is not what was expected."""


class ModelError(InputError):
    """A model's file is damaged, so that no image can be answered with it."""


class DeviceError(RuntimeError):
    """The device that was asked for cannot be used."""
