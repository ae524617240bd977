"""``nbocl run``: molecular dynamics."""
