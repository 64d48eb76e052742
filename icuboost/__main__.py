from icuboost.cli import main

main()
