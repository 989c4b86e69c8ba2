"""The library methods of each family of commands, as base classes of Device, Fleet and Hub."""
