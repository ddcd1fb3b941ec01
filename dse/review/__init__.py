"""What a review asks of finished results: pick a design, compare two results, and check one."""
