import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import snippbot_nb as snb
from harness.processes import processes_of
from snippbot_nb.client.pictures import picture_of

FORM = """<meta charset="utf-8"><title>Sign in</title>
<form action="/hello"><input id="name" name="name"><button>Go</button></form>"""
HELLO = """<meta charset="utf-8"><title>Welcome</title><body style="background: rgb(0, 128, 255)">
<p id="late" hidden></p><script>setTimeout(() => {
  late.textContent = `Hello ${new URLSearchParams(location.search).get("name")}`; late.hidden = false }, 50)</script>"""
SNOOP = """<title>Snoop</title><a href="FILE">link</a><iframe src="FILE"></iframe><object data="FILE"></object>
<button onclick="try { window.open('FILE') } catch {}; try { location = 'FILE' } catch {}">leave</button>
<script>fetch("FILE").then(r => r.text()).catch(() => "refused").then(text => document.body.append(text))</script>"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    secret = tmp_path_factory.mktemp("browser") / "secret.html"
    secret.write_text('<body style="background: red">hunter2')

    class Pages(BaseHTTPRequestHandler):
        def do_GET(self):
            path = self.path.partition("?")[0]
            self.send_response({"/away": 302, "/hello": 201}.get(path, 200))
            self.send_header("Location", secret.as_uri())
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(
                {"/hello": HELLO, "/snoop": SNOOP}.get(path, FORM).replace("FILE", secret.as_uri()).encode()
            )

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"127.0.0.1:{server.server_port}", secret
        server.shutdown()


def test_steps_lead_to_a_title_text_and_picture(desk, site):
    steps = [{"fill": "#name", "value": "Zoë"}, {"click": "text=Go"}, {"wait": "#late"}, {"wait": 0.01}]
    page = desk.browser_navigate(f" {site[0]} ", steps, width=400, height=300, sandbox=False)
    assert (page.title, page.text, page.status) == ("Welcome", "Hello Zoë", 201)
    assert page.url == f"http://{site[0]}/hello?name=Zo%C3%AB"
    assert page.image.size == (400, 300) and page.image.convert("RGB").getpixel((200, 250)) == (0, 128, 255)


def test_a_page_cannot_get_at_files_and_a_failed_step_leaves_a_picture(desk, site):
    steps = [{"wait": "text=refused"}, {"click": "a"}, {"click": "button"}, {"fill": "a", "value": "letmein"}]
    result = desk.run("browser_navigate", url=f"http://{site[0]}/snoop", steps=steps, sandbox=False, check=False)
    assert result.error.startswith("Step 4, fill 'a', failed: ") and "letmein" not in result.error
    assert (255, 0, 0) not in {colour for _, colour in picture_of(result).convert("RGB").getcolors(1 << 24)}
    assert not processes_of(result.id)


def test_a_redirect_to_a_file_fails(desk, site):
    with pytest.raises(snb.CommandFailed, match="ERR_UNSAFE_REDIRECT"):
        desk.browser_navigate(f"{site[0]}/away", sandbox=False)


def test_only_web_addresses_and_whole_steps_are_taken(desk, site):
    uri = site[1].as_uri()
    for url in (uri, f" {uri.upper()}", f"view-source:{uri}", str(site[1]), f"file:{site[1]}", "javascript:alert(1)"):
        with pytest.raises(snb.CommandFailed, match="not an http or https address"):
            desk.browser_navigate(url)
    for step in ({}, {"fill": "#name"}, {"click": "a", "wait": 1}):
        with pytest.raises(snb.CommandFailed, match="Step 1 must hold"):
            desk.browser_navigate(site[0], [step])
    with pytest.raises(snb.InvalidInput, match="no argument 'goto'"):
        desk.browser_navigate(site[0], [{"goto": uri}])
