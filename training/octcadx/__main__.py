from octcadx.cli import main

main()
