{
  "apiVersion": "v1",
  "kind": "Pod",
  "metadata": {
    "labels": {
      "revision": "1"
    },
    "name": "app"
  },
  "spec": {
    "containers": [
      {
        "image": "image-1",
        "name": "app"
      }
    ]
  }
}
