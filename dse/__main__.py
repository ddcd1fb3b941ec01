from dse.cli.main import main

main()
