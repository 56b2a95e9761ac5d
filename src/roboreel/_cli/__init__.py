"""The `roboreel` command. Commands import the library late, so that help is quick."""
