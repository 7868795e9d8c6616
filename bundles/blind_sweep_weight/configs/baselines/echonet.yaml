# Table 2: EchoNet's R(2+1)D-18, trained end to end on 32 frames of each loop. It needs a GPU.
name: echonet
encoder_name: pixels
window_size: [112, 112]
window_mm_per_px: 2.4
first_pass: even
selection: even
top_k: 32
rafc: false
pooling: video
pretrained: true
in_memory: false
