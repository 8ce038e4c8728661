from rowlift.cli import main

main()
