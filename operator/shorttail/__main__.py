from shorttail.cli import main

main()
