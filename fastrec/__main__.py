from fastrec.cli import main

main()
