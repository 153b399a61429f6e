path: "C:\Users\me\set"
train: images/north
val: images/south
kpt_shape: [4, 3]
