export default {
  render({ model, el }) {
    const input = document.createElement("input");
    Object.assign(input, { type: "password", autocomplete: "off", placeholder: "Type an answer, then Enter" });
    input.style.cssText =
      "height:28px;width:220px;box-sizing:border-box;margin-left:8px;padding:0 8px;font:inherit;font-size:13px;" +
      "color:inherit;background:transparent;border:1px solid rgba(128,128,128,0.5)";
    input.addEventListener("keydown", (event) => {
      if (event.key !== "Enter") return;
      event.stopPropagation();
      model.send(input.value);
      input.value = "";
    });
    el.append(input);
  },
};
