"""What `plan` prints and writes of a program that ran in process."""
