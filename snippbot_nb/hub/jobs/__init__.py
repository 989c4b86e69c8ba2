"""Jobs in the hub: taking them, delivering them at most once, storing and relaying what comes back."""
