"""What formats of named arrays share. Like them, it needs only `roboreel.formats`."""
