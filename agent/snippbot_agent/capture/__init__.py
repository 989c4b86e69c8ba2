"""Taking pictures of screens, with cameras, and of web pages."""
