"""Makes a failing case smaller under an interestingness test. It knows no budget, run or file."""
