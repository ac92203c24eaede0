"""The charts. Each draws on the axes that it is given, and can be read without colour."""
