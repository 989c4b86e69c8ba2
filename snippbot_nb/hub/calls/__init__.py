"""The handlers of clients' calls. Every module here is loaded."""
