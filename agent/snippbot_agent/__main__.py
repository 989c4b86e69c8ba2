from snippbot_agent.cli import main

main(prog_name="snippbot-device")
