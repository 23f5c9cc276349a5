defaults: [iw_mm, _self_]
squared_error: 0.005
