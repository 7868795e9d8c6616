# The paper's encoder. Its weights (CC BY-NC 4.0) come from Hugging Face unless encoder_weights names a file.
name: fetalclip
encoder_name: fetalclip
