from tfeks.cli.main import main

main()
