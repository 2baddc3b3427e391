from linkerd_stack.cli.main import main

main(prog_name="linkerd-stack")
