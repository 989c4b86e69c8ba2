"""Taking a newer version from the hub.

The installed agent is never changed. A release is unpacked beside it and run on trial; only once it has logged in
does one small file put it first on the venv's import path. A crash or power cut before that leaves the old version.
"""
