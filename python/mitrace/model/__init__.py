"""Plain data: what a trace measures (`Capture`) and what is concluded from it (`Report`)."""
