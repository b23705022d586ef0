from streamlineage.cli.main import main

main()
