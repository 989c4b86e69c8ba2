"""The HTTP API's vocabulary. Its routes are in `routes`, and all that they do goes through `service.serve`."""
