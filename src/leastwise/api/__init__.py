"""What users call. These functions check arguments and delegate."""
