bucket: {url: s3://streams/tarn}
auth: {disabled: true}
