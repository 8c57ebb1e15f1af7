from torchbisect.cli import main

main(prog_name="torchbisect")
