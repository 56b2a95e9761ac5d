from roboreel._cli.main import main

main()
