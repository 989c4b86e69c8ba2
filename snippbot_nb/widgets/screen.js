function render({ model, el }) {
  const { root, watch, remove } = liveView(model, el);
  const picture = add(root, "img", "", { alt: model.get("title") });
  watch("frame", (jpeg) => {
    URL.revokeObjectURL(picture.src);
    if (jpeg?.byteLength) picture.src = URL.createObjectURL(new Blob([jpeg], { type: "image/jpeg" }));
    else picture.removeAttribute("src");
  });
  return () => {
    URL.revokeObjectURL(picture.src);
    remove();
  };
}

export default { render };
