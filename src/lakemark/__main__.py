from lakemark.cli import main

main()
