"""The test panel: the studio's page for this device alone, with no hub."""
