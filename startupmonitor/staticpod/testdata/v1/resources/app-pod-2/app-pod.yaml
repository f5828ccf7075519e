{
  "apiVersion": "v1",
  "kind": "Pod",
  "metadata": {
    "labels": {
      "revision": "2"
    },
    "name": "app"
  },
  "spec": {
    "containers": [
      {
        "image": "image-2",
        "name": "app"
      }
    ]
  }
}
