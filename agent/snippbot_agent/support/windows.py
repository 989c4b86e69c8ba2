"""Windows. Import it as `system` from `snippbot_agent.support.system`."""
