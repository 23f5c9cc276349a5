defaults: [iw_mm, _self_]
squared_error: 0.039
sharpness: 3.2
penalty: 0.047
relevance: {total: 0.82}
