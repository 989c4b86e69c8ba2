from snippbot_nb.cli import main

main(prog_name="snippbot-nb")
